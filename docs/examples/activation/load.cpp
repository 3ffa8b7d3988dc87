/*
 * Loads a torch op by path with libtorch and no Python, calls it and checks
 * the numbers:
 *
 *	activation-load /kernels/kernelsfs-examples/activation@v1 \
 *		/kernels/.lib/no-python.so
 *
 * The program is linked with libtorch. That provides the kernel's runtime,
 * and tells the mount which torch to choose a build for.
 */
#include <dlfcn.h>
#include <fstream>
#include <string>
#include <torch/csrc/stable/ops.h>

#include "../gelu/check.h"

static void load(const std::string &path, int flags)
{
	if (!dlopen(path.c_str(), RTLD_NOW | flags))
		errx(1, "%s", dlerror());
}

/* A build's ops are in the namespace that metadata.json gives as "id". */
static std::string read_id(const std::string &folder)
{
	std::ifstream metadata(folder + "/metadata.json");
	std::string text;

	/* Strings alternate with what lies between them. */
	while (std::getline(metadata, text, '"'))
		if (text == "id" && std::getline(metadata, text, '"') &&
		    std::getline(metadata, text, '"'))
			return text;
	errx(1, "%s/metadata.json has no id", folder.c_str());
}

static float *floats(const torch::stable::Tensor &tensor)
{
	return static_cast<float *>(tensor.data_ptr());
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		errx(2,
		     "usage: activation-load PATH [MOUNT/.lib/no-python.so]");

	std::string folder = argv[1];

	if (argc == 3)
		load(argv[2], RTLD_GLOBAL);
	load(folder + "/kernel.so", RTLD_LOCAL);

	std::string op = read_id(folder) + "::gelu_fast";
	auto out = torch::stable::empty({ COUNT });
	auto x = torch::stable::empty({ COUNT });
	StableIValue arguments[] = { torch::stable::detail::from(out),
				     torch::stable::detail::from(x) };

	gelu_prepare(floats(out), floats(x));
	if (aoti_torch_call_dispatcher(op.c_str(), "", arguments) != 0)
		errx(1, "%s failed", op.c_str());
	gelu_check(floats(out), floats(x));
	return 0;
}
