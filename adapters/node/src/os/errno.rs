//! What the driver's errors mean.

use rustix::io::Errno;
use smitap_core::Gap;

/// What an error from the driver means. Only opening a file checks permission: from a read, EPERM is
/// how drivers before 7.2 say that the GPU is being reset.
pub(crate) fn gap_of(errno: Errno) -> Gap {
    match errno {
        Errno::NOENT | Errno::NOTDIR | Errno::OPNOTSUPP | Errno::NODATA | Errno::INVAL => Gap::Unsupported,
        Errno::NODEV | Errno::NXIO => Gap::Lost,
        Errno::ACCESS => Gap::Denied,
        _ => Gap::Busy,
    }
}

/// What an error means that came from reading a file which is open. The driver gives these when the firmware has
/// timed out, is marked as hung, has refused the request or has met a fatal error. None is about permission.
pub(crate) fn gap_of_read(errno: Errno) -> Gap {
    match errno {
        Errno::TIME | Errno::TIMEDOUT | Errno::REMOTEIO | Errno::IO | Errno::ACCESS | Errno::HWPOISON => {
            Gap::Failed
        }
        _ => gap_of(errno),
    }
}
