//! Why a call failed. A missing value is no error: it is a [`Status`].

use smitap_core::{MAX_DEVICES, Refusal, Status};

use crate::limits::{MAX_EVENTS, MAX_REGION_NAME_BYTES, MAX_REGION_NAMES};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const TRY_SIM: &str = match cfg!(feature = "sim") {
    true => "to try smitap without a GPU, use SMITAP_SIM=mi300x",
    false => "a build with the feature `sim` can be tried without a GPU",
};

/// Why a call failed. The message says what to do about it.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No GPU is bound to the amdgpu driver. Holds where smitap looked.
    #[error("no AMD GPU found in {0}; {TRY_SIM}")]
    NoDevice(String),
    /// The `amdsmi` source was asked for, and the library cannot be used.
    #[error("{0}; SMITAP_SOURCE=sysfs needs no library, and {TRY_SIM}")]
    NoLibrary(String),
    /// An option, or the variable that sets it, has a value that cannot be used.
    #[error("{0}")]
    Option(String),
    /// A name is malformed.
    #[error("{0}")]
    MalformedName(String),
    /// No event has this name.
    #[error("no event is called {name:?}; {}", advice(nearest))]
    UnknownName {
        /// The name as given, without its qualifier.
        name: String,
        /// The names that are spelt like it or mean the same, nearest first. There may be none.
        nearest: Vec<String>,
    },
    /// A qualifier names a device that this node lacks.
    #[error("{0}")]
    UnknownDevice(String),
    /// A set would hold too many events.
    #[error("a set holds at most {MAX_EVENTS} events")]
    TooManyEvents,
    /// The node has too many devices.
    #[error("this node has more than {MAX_DEVICES} devices")]
    TooManyDevices,
    /// The call needs a set that is running.
    #[error("the set is not running")]
    NotRunning,
    /// The call needs a set that is not running.
    #[error("the set is already running")]
    Running,
    /// Another set of this process has claimed the device.
    #[error("device {0} is claimed by another set")]
    Conflict(usize),
    /// The event is no control.
    #[error("{0} is read-only")]
    ReadOnly(String),
    /// The value is not one that the control takes.
    #[error("{event} takes {min} to {max} {unit}, not {value}")]
    #[allow(missing_docs, reason = "the message shows each part")]
    OutOfRange { event: String, value: i64, min: i64, max: i64, unit: String },
    /// The name or number is not among those that the control takes, which the message lists.
    #[error("{0}")]
    NotASetting(String),
    /// The call needed a value or a control that the device does not give now.
    #[error("{event} is {status}: {reason}")]
    #[allow(missing_docs, reason = "the message shows each part")]
    Unavailable { event: String, status: Status, reason: String },
    /// A region call was refused.
    #[error(transparent)]
    Region(#[from] RegionError),
    /// The system refused a file or a thread.
    #[error("{0}: {1}")]
    System(String, #[source] std::io::Error),
    /// This build lacks what was asked for.
    #[error("{what} needs smitap's feature `{feature}`, which this build lacks")]
    MissingFeature {
        /// What was asked for.
        what: String,
        /// The Cargo feature that gives it.
        feature: &'static str,
    },
}

/// The class of an [`Error`], for a caller that handles errors and need not know each one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no GPU.
    NoDevice,
    /// AMD SMI, or a part of smitap, is not there.
    NotInstalled,
    /// A name stands for no event or device.
    NotFound,
    /// An argument, an option or a variable cannot be used.
    InvalidInput,
    /// The call does not fit the state of a set, a device or the regions.
    WrongState,
    /// The call needs a permission.
    Denied,
    /// The device does not give that now.
    Unavailable,
    /// The system refused a file or a thread, and [`source`](std::error::Error::source) says why.
    System,
}

fn advice(nearest: &[String]) -> String {
    if nearest.is_empty() {
        "`smitap list` shows the names".into()
    } else {
        format!("nearest: {}", nearest.join(", "))
    }
}

impl Error {
    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoDevice(_) => ErrorKind::NoDevice,
            Self::NoLibrary(_) | Self::MissingFeature { .. } => ErrorKind::NotInstalled,
            Self::UnknownName { .. } | Self::UnknownDevice(_) => ErrorKind::NotFound,
            Self::Option(_)
            | Self::MalformedName(_)
            | Self::TooManyEvents
            | Self::ReadOnly(_)
            | Self::OutOfRange { .. }
            | Self::NotASetting(_)
            | Self::Region(
                RegionError::BadName
                | RegionError::TooManyNames
                | RegionError::UnknownId
                | RegionError::BadWork,
            ) => ErrorKind::InvalidInput,
            Self::NotRunning | Self::Running | Self::Conflict(_) | Self::Region(_) => ErrorKind::WrongState,
            Self::Unavailable { status: Status::Denied, .. } => ErrorKind::Denied,
            Self::Unavailable { .. } | Self::TooManyDevices => ErrorKind::Unavailable,
            Self::System(..) => ErrorKind::System,
        }
    }

    pub(crate) fn missing_feature(what: impl ToString, feature: &'static str) -> Self {
        Self::MissingFeature { what: what.to_string(), feature }
    }
}

/// The message again, because this is what `main` prints when it returns an error.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotRunning => Self::NotRunning,
            Refusal::Running => Self::Running,
            Refusal::Conflict(device) => Self::Conflict(device),
        }
    }
}

impl From<smitap_core::Full> for Error {
    fn from(_: smitap_core::Full) -> Self {
        Self::TooManyEvents
    }
}

/// Why a region call was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegionError {
    /// An end came without a begin.
    #[error("no region of this name is open")]
    NotOpen,
    /// The name is empty, too long or not UTF-8.
    #[error("a region's name has 1 to {} bytes of UTF-8", MAX_REGION_NAME_BYTES)]
    BadName,
    /// The name has no total of its own, because it came after the limit on names had been reached.
    #[error(
        "there is room for {} names of regions at most, and further ones are counted together",
        MAX_REGION_NAMES
    )]
    TooManyNames,
    /// No name has this id.
    #[error("no region has this id")]
    UnknownId,
    /// A pop came without a push.
    #[error("this thread has pushed no region")]
    NotPushed,
    /// The amount of work cannot be used.
    #[error("an amount of work is a finite number, and not negative")]
    BadWork,
    /// The memory for regions is used up.
    #[error("there is no room for more names and threads of regions")]
    NoRoom,
    /// Options came too late.
    #[error("the node's regions have been started already")]
    Started,
    /// The recording is over.
    #[error("the regions have been finished")]
    Finished,
    /// This is a forked child, and its parent was just starting the regions at the fork.
    #[error("the regions belong to the process before the fork; open smitap again in the child")]
    Forked,
}
