// Stands in for each module that a sidecar of the driver loads. Only its name matters.

#include <linux/module.h>

MODULE_LICENSE("Proprietary");
