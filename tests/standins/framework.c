/*
 * A stand-in for any library of torch or tvm-ffi. Only its file name and one
 * symbol matter: c10::Error's constructor, whose name tells the ABI.
 */
#ifdef OLD_ABI
#define CONSTRUCTOR "_ZN3c105ErrorC1ESs"
#else
#define CONSTRUCTOR "_ZN3c105ErrorC1ENSt7__cxx1112basic_stringIcEE"
#endif

void construct_error(void) __asm__(CONSTRUCTOR);

void construct_error(void)
{
}
