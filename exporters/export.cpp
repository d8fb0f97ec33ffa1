#include "assay/exporters/export.h"
