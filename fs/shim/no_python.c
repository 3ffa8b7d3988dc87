/*
 * A torch build is a Python extension, but it registers its operators from
 * constructors and calls Python only in PyInit_*, which nobody but Python
 * runs. Linked with bind-now it still cannot be loaded until these names
 * resolve, so here they do.
 */
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void refuse(const char *name)
{
	fprintf(stderr,
		"no-python.so: %s was called, so this kernel does need Python\n",
		name);
	abort();
}

#define ABSENT(name)           \
	void name(void);       \
	void name(void)        \
	{                      \
		refuse(#name); \
	}

ABSENT(PyModule_Create2)
ABSENT(PyModuleDef_Init)
ABSENT(PyUnstable_Module_SetGIL)
ABSENT(PyABIInfo_Check)
