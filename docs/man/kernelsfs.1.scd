kernelsfs(1)

# NAME

kernelsfs - compute kernels on the Hugging Face Hub as local paths

# SYNOPSIS

*kernelsfs* _COMMAND_ [_ARGUMENT_...]++
*kernelsfs* [_COMMAND_] *--help*++
*kernelsfs --version*

# DESCRIPTION

In a kernelsfs mount, a kernel's name is a link to the build that fits the
calling process and the GPU. Files are fetched on first use, verified and
cached, so any program can *dlopen*(3) them.

A _KERNEL_ is _ORG_/_NAME_@_REV_, such as kernels-community/activation@v1. _REV_
is a branch, a tag, a commit, a range of version tags, or *latest* for the
highest of v1, v2 and so on. Write %2F for a slash in it.

Only *status* and *reload* need a mount, and no command needs root. With
*--json*, a report is JSON.

# COMMANDS

*mount* _SOURCE_ _DIR_ [*-o* _SETTING_,...]
	Mount the Hub, and return once the mount answers. _SOURCE_ is *hub* or a
	URL. For fstab and systemd, see *mount.kernelsfs*(8).

*run* [_KERNEL_...] *--* _COMMAND_...
	Run a command with a private mount, named in *KERNELSFS_ROOT*. Where FUSE
	cannot be had, the command gets an export of each _KERNEL_; *--python*,
	*--pid* and *--all-variants* are for that.

*why* _KERNEL_ [*--json*]
	Show the target, where each key came from, and each variant's verdict.
	It fetches no library.

*info* _KERNEL_ [*--json*]
	Describe a kernel: versions, size, needs and entry points. It fetches the
	main library of the build that fits.

*list* _ORG_ [*--json*]
	List an organisation's kernels.

*fetch* [_KERNEL_...] [*--all-variants*] [*--variant* _NAME_] [*--json*]
	Fill the cache with kernels and their dependencies, for one or more
	targets. With no _KERNEL_, fetch all that *--lock* pins. *--all-variants*
	takes every build and *--variant* the named one, whatever the target.

*export* [_KERNEL_...] *--to* _DIR_ [*--all-variants*] [*--json*]
	Write kernels and their dependencies to a plain directory, laid out as a
	mount. With no _KERNEL_, write all that *--lock* pins. Each of several
	targets gets _DIR_/.for/_TARGET_. If anything is missing, _DIR_ is left as
	it was.

*lock* _KERNEL_... [*--hashes*]
	Print a kernels.lock for kernels and their dependencies. *--hashes* gives
	the format of kernels 0.2 to 0.16, which has a hash for each variant.

*env* _DIR_ [_KERNEL_...] [*--offline*]
	Print shell lines that point the Python client at a mount, a .for/ view or
	an export. Each _KERNEL_ is fixed at its present commit. *--offline* adds
	*HF_HUB_OFFLINE*, which stops model downloads too.

*verify* [*--json*]
	Hash the whole cache again and drop what is bad. Exits with 1 if it dropped
	anything.

*verify-signature* _KERNEL_ | _FILE_ *--bundle* _BUNDLE_ [*--json*]
	Check the Sigstore signature of the build that fits, or that of a file
	with no network.

*cache* *ls* | *rm* _ORG_/_NAME_[@_REV_]... | *gc* [*--json*]
	List the cached builds, least recently used first; remove a kernel's builds
	unless a running process uses them; or evict down to *cache_max* now.

*status* _DIR_ [*--json*]
	Show a mount's transfers, failures and offline misses.

*reload* _DIR_
	Move a live mount to the program that is now at the path it was started
	from, with the same settings. Callers notice only a pause. If that program
	cannot take over, the mount goes on as it was.

*doctor* [*--json*]
	Check FUSE, the driver and GPUs, the cache, the endpoint and the token, and
	say how to fix what is wrong. Exits with 1 if any check fails.

# TARGETS

A target is a list such as torch=2.9,cuda=12.8,sm=9.0. A + before a key also
separates. A command that chooses a build takes its target from:

*--for* _TARGET_
	The target itself.

*--python* _PATH_
	The torch or tvm-ffi that this Python has.

*--pid* _N_
	The torch or tvm-ffi that this process has loaded.

A mount takes it from a .for/ path, or else from the calling process. Keys that
are still missing come from the settings, and then from the host. Each key is
also a setting:

*torch*, *tvm-ffi*, *python*
	The version of the framework, or of Python.

*abi*
	*cxx11* (the default) or *cxx98*.

*cuda*, *rocm*, *xpu*, *cann*
	The version of the runtime that the framework was built for.

*backend*
	The same without a version, or *cpu*.

*sm*, *gfx*
	The GPUs: 9.0, several as 7.5+9.0, gfx942, or *any*.

*driver*
	The CUDA version of the driver.

*cpu*
	*x86_64* or *aarch64*.

# SETTINGS

Write *-o* _NAME_=_VALUE_ on a mount and *--*_NAME_ _VALUE_ on a command. In a
name, - and \_ are alike, and *no* before a flag turns it off. A _TIME_ is whole
seconds, or ends in s, m, h or d. A _SIZE_ may end in K, M, G or T, which are
powers of 1024.

*endpoint*=_URL_
	The Hub, for a command. A mount's endpoint is its _SOURCE_.

*cache*=_DIR_
	By default /var/cache/kernelsfs for root, and ~/.cache/kernelsfs for
	others. Mounts and commands may share one.

*cache_max*=_SIZE_
	Past this, builds are evicted, least recently used first. Those in use,
	fetched with *fetch* or locked are spared. The default is 20G.

*seed*=_DIR_
	A kernelsfs or Hugging Face cache that is tried before the network, and
	never written to. Repeats.

*mirror*=_URL_
	Tried before the Hub, for file contents only. Repeats.

*offline*
	Use no network, and evict nothing.

*refresh*=_TIME_
	Until a branch or a trust answer is checked again. The default is 3600.

*timeout*=_TIME_
	Without progress, until a caller gets an error. The default is 300.

*lock*=_FILE_
	A kernels.lock, which pins its kernels.

*locked*
	Refuse kernels that the lock file does not pin.

*trust*=_WHO_
	Add _ORG_, _ORG_/_NAME_ or *all* to the Hub's trusted publishers. *none*
	drops those. Repeats.

*signatures*=_MODE_
	*off*, *warn* (the default) or *require*.

*signer*=_ID_, *issuer*=_URL_, *trusted_root*=_FILE_
	Whose signatures count. By default, kernels-community's, vouched for by
	GitHub Actions, under Sigstore's public instance. *signer* repeats.

*token_file*=_FILE_
	A Hugging Face token. A mount that other users can read takes its token
	only from here.

*skip_arch*=_ORG_/_NAME_
	Do not check this kernel against the GPUs. Repeats.

*nocaller*
	Do not inspect callers.

*allow_other*
	Let other users read the mount. On for root; *noallow_other* turns it off.

*foreground*
	Do not detach, and log to standard error.

*log*=_FILE_
	Log here rather than to syslog.

# PATHS IN A MOUNT

_ORG_/_NAME_@_REV_/
	The build that fits. *kernel.so* in it opens the main library, but is not
	listed.

*.repos/*_ORG_/_NAME_@_COMMIT_/
	The whole repository at one commit.

*.for/*_TARGET_/
	The root again, for a stated target instead of the caller's.

*.hub/*
	The layout of a Hugging Face cache, for the Python client.

*.why/*_ORG_/_NAME_@_REV_
	The JSON of *why*, for the process that reads it.

*.lib/no-python.so*
	The Python symbols that torch builds leave undefined. A program without
	Python loads it first, with RTLD_GLOBAL.

*.status*, *.metrics*
	The mount's state as JSON, and as Prometheus text.

# ERRORS

*dlopen*(3) can report only an errno. The log, *status* and *why* have a
sentence that names the cause.

*ENOENT*
	No such repository, revision or file, or no build fits.

*EACCES*
	An untrusted publisher, outside the lock, a bad token, or gated.

*EBADMSG*
	A digest, lock hash or required signature fails, or a reply is malformed.

*ENOEXEC*
	The library cannot run on this GPU.

*ENODEV*
	A GPU driver is there but does not work yet.

*EHOSTUNREACH*
	Not cached, and offline or the Hub does not answer in time.

*ENOSPC*, *EFBIG*, *EROFS*
	No room after eviction; past a stated limit; any write.

# EXIT STATUS

0 done, 1 refused or failed, 2 wrong usage. *run* ends as its command does.

# ENVIRONMENT

*HF_ENDPOINT*
	What *hub* means, in place of https://huggingface.co.

*HF_HUB_OFFLINE*
	The default of *offline*.

*HF_TOKEN*, *HF_TOKEN_PATH*, *HF_HOME*
	Where the token is found without *token_file*, as by Hugging Face's tools.

*https_proxy*, *no_proxy*, *SSL_CERT_FILE*, *SSL_CERT_DIR*
	The proxy, and the certificates to trust.

*XDG_CACHE_HOME*
	In place of ~/.cache.

# EXAMPLES

```
mount -t kernelsfs hub /kernels
ls /kernels/kernels-community/activation@v1/
kernelsfs why kernels-community/activation@v1 --for torch=2.9,cuda=12.8,sm=9.0
```

# SEE ALSO

*mount.kernelsfs*(8), *dlopen*(3), *fusermount3*(1)
