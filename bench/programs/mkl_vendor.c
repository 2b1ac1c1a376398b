/* MKL runs its AVX2 and AVX-512 code only if its test says that the processor is Intel's. Loaded
 * first, this library supplies that test, and MKL then chooses by the instruction sets alone. */

typedef int (*vendor_test)(void);
__attribute__((visibility("default"))) vendor_test mkl_serv_get_cpu_true(void);

static int is_intel(void)
{
    return 1;
}

vendor_test mkl_serv_get_cpu_true(void)
{
    return is_intel;
}
