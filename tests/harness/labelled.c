/*
 * A library that says which build it is. The harness compiles it once and
 * writes each build's label over the placeholder in a copy.
 */
static char label[128] = "LABEL-PLACEHOLDER";

const char *kernel_label(void);

const char *kernel_label(void)
{
	return label;
}
