a: &a {b: [0x1F, 1e3, on, ~, "\u00e9", !!str 1]}
c:
  <<: *a
  d: |
    text
---
{"kind": "List", "items": [{"e": "\ud83d\ude00"}]}
