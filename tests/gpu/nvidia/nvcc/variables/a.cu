#include "../../../compile-line/kernels.cpp"
