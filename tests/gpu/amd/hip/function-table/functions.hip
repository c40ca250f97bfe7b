#include "../../../function-table/functions.h"
