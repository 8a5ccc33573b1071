#![no_main]

smitap_fuzz::target!(shared_tables);
