#include "daemon/routes/s3/s3.h"
