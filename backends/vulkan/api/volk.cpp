// volk's own source, compiled here so that an installed Assay needs no further library.
#define VOLK_IMPLEMENTATION
#include <volk.h>
