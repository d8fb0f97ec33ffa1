#include "assay/backends/backends.h"
