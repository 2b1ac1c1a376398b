#include "proto/formats/stored.h"
