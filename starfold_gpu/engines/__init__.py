"""Where kernels run: the kernel language, its two compilers, and one engine per device."""
