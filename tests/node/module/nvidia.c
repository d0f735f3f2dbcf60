// Stands in for NVIDIA's kernel module: a device that pins the module while it is open, and the files under /proc
// that tell its version. What happens to it goes to the kernel's log, where the tests read it.

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

static char* version = "";
module_param(version, charp, 0444);

static const struct file_operations operations = {.owner = THIS_MODULE};
static struct miscdevice device = {.minor = MISC_DYNAMIC_MINOR, .name = "nvidia0", .fops = &operations};

static int show_version(struct seq_file* file, void* unused) {
  seq_printf(file, "%s\n", version);
  return 0;
}

static int show_parameters(struct seq_file* file, void* unused) {
  seq_puts(file, "ModifyDeviceFiles: 1\n");
  return 0;
}

static int __init load(void) {
  const int error = strstarts(version, "666") ? -ENODEV : misc_register(&device);
  struct proc_dir_entry* folder = NULL;
  if (error) {
    pr_crit("gpu: module %s finds no device\n", version);
    return error;
  }
  folder = proc_mkdir("driver/nvidia", NULL);
  proc_create_single("version", 0444, folder, show_version);
  proc_create_single("params", 0444, folder, show_parameters);
  pr_crit("gpu: module %s is loaded\n", version);
  return 0;
}

static void __exit unload(void) {
  remove_proc_subtree("driver/nvidia", NULL);
  misc_deregister(&device);
  pr_crit("gpu: module %s is unloaded\n", version);
}

module_init(load);
module_exit(unload);
// The kernel's build wants a licence that it knows, and takes every other for this one.
MODULE_LICENSE("Proprietary");
