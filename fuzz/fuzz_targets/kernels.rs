#![no_main]

smitap_fuzz::target!(kernels);
