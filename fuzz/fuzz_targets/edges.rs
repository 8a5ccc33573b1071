#![no_main]

smitap_fuzz::target!(edges);
