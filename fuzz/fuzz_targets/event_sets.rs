#![no_main]

smitap_fuzz::target!(event_sets);
