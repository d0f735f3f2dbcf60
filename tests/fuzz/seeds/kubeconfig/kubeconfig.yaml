kind: Config
current-context: c
contexts:
- {name: c, context: {cluster: k, user: u, namespace: n1}}
clusters:
- name: k
  cluster:
    server: https://a.test:6443/prefix
    certificate-authority-data: LS0tLS1CRUdJTiBh
    tls-server-name: b.test
    proxy-url: socks5://c.test
users:
- name: u
  user:
    as: ann
    as-user-extra: {a: [b]}
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: ./plugin
      args: [a]
      env: [{name: A, value: b}]
      provideClusterInfo: true
