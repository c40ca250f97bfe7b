#include "../../../function-table/main.h"
