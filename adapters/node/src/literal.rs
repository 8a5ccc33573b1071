//! Struct literals for the types that are `non_exhaustive`.

/// Builds a struct that another of smitap's crates has marked `non_exhaustive`, which Rust allows no literal of.
///
/// It takes a literal, and assigns its fields to the base after `..`, or else to the type's default. The base is
/// evaluated first.
#[macro_export]
macro_rules! literal {
    ($type:ident { $($field:ident $(: $value:expr)?),+, ..$base:expr }) => {{
        let mut built: $type = $base;
        $(built.$field = $crate::literal!(@value $field $($value)?);)+
        built
    }};
    ($type:ident { $($field:ident $(: $value:expr)?),+ $(,)? }) => {
        $crate::literal!($type { $($field $(: $value)?),+, ..$type::default() })
    };
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}
