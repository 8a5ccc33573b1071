# Packs the files that release.sh has staged. rpmbuild finds the libraries that they need.

# The files stay as they were checked, and are packed in a form that every rpm reads.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w2.xzdio
%global __requires_exclude ^/usr/bin/pkg-config$

Name: smitap
Version: %{smitap_version}
Release: 1
Summary: AMD GPU telemetry as named events, read inside your own process
License: MIT

%description
The smitap command, the libraries for C, C++ and Fortran, and files for
systemd, Slurm and Prometheus, of which none is switched on.

%install
cp -a "%{smitap_stage}/usr" "%{buildroot}"
# The linker, the loader and CMake also look in /usr/lib, but these systems' pkg-config does not.
mkdir -p "%{buildroot}/usr/lib64/pkgconfig"
ln -s ../../lib/pkgconfig/smitap.pc "%{buildroot}/usr/lib64/pkgconfig"

%post -p /sbin/ldconfig

%postun -p /sbin/ldconfig

%files
/usr/bin/smitap
/usr/include/smitap.*
/usr/lib/libsmitap*
/usr/lib/cmake/smitap
/usr/lib/pkgconfig/smitap.pc
/usr/lib/systemd/system/smitap.service
/usr/lib64/pkgconfig/smitap.pc
/usr/share/bash-completion/completions/smitap
/usr/share/fish/vendor_completions.d/smitap.fish
/usr/share/man/man1/smitap*
/usr/share/smitap
/usr/share/zsh/site-functions/_smitap
%license /usr/share/doc/smitap
