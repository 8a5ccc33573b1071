//! `smitap._native`, the compiled part of the Python package. The doc comments of its classes are their docstrings.

#![cfg(feature = "module")]
