//! From the library's errors to result codes.

use smitap::{Error, RegionError, Status};

use crate::boundary::{Failure, fail};
use crate::result::*;

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        fail(result_of(&error), error)
    }
}

#[cold]
pub(super) fn result_of(error: &Error) -> Outcome {
    match error {
        Error::NoDevice(_) => SMITAP_ERROR_NO_DEVICE,
        Error::NoLibrary(_) => SMITAP_ERROR_NO_LIBRARY,
        Error::MalformedName(_) => SMITAP_ERROR_MALFORMED_NAME,
        Error::UnknownName { .. } => SMITAP_ERROR_UNKNOWN_EVENT,
        Error::UnknownDevice(_) => SMITAP_ERROR_UNKNOWN_DEVICE,
        Error::TooManyEvents | Error::TooManyDevices => SMITAP_ERROR_TOO_MANY,
        Error::NotRunning => SMITAP_ERROR_NOT_RUNNING,
        Error::Running => SMITAP_ERROR_RUNNING,
        Error::Conflict(_) => SMITAP_ERROR_CONFLICT,
        Error::ReadOnly(_) => SMITAP_ERROR_READ_ONLY,
        Error::OutOfRange { .. } | Error::NotASetting(_) => SMITAP_ERROR_RANGE,
        Error::Unavailable { status: Status::Denied, .. } => SMITAP_ERROR_DENIED,
        Error::Unavailable { .. } => SMITAP_ERROR_UNAVAILABLE,
        Error::Region(RegionError::NotOpen | RegionError::NotPushed | RegionError::UnknownId) => {
            SMITAP_ERROR_NO_REGION
        }
        Error::Region(RegionError::BadName) => SMITAP_ERROR_MALFORMED_NAME,
        Error::Region(RegionError::TooManyNames | RegionError::NoRoom) => SMITAP_ERROR_TOO_MANY,
        Error::Region(RegionError::BadWork) => SMITAP_ERROR_RANGE,
        Error::Region(RegionError::Started) => SMITAP_ERROR_RUNNING,
        Error::Region(RegionError::Finished) => SMITAP_ERROR_NOT_RUNNING,
        Error::Region(RegionError::Forked) => SMITAP_ERROR_FORKED,
        Error::MissingFeature { .. } => SMITAP_ERROR_FEATURE,
        Error::System(..) => SMITAP_ERROR_SYSTEM,
        _ => SMITAP_ERROR_OPTION,
    }
}
