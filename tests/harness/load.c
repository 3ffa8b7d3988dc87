/*
 * Loads each library named on the command line. Prints a line for each, with
 * its label and its handle, or the loader's error and exits with 1.
 */
#include <dlfcn.h>
#include <stdio.h>

typedef const char *label_function(void);

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void *symbol = library ? dlsym(library, "kernel_label") : NULL;

		if (!symbol) {
			(void)fprintf(stderr, "%s\n", dlerror());
			return 1;
		}
		printf("%s %p\n", ((label_function *)symbol)(), library);
	}
	return 0;
}
