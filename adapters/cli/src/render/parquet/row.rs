//! A record as typed cells.

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub enum CellType {
    Text,
    Integer,
    Float,
    Flag,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Float(f64),
    Flag(bool),
}

/// What a record's field may hold.
pub trait Field {
    const TYPE: CellType;
    fn cell(&self) -> Cell<'_>;
}

macro_rules! fields {
    ($($type:ty: $kind:ident, $own:ident => $value:expr;)*) => {
        $(impl Field for $type {
            const TYPE: CellType = CellType::$kind;

            fn cell(&self) -> Cell<'_> {
                let $own = self;
                Cell::$kind($value)
            }
        })*
    };
}

fields! {
    Cow<'_, str>: Text, own => own;
    &str: Text, own => own;
    i64: Integer, own => *own;
    u32: Integer, own => (*own).into();
    u64: Integer, own => (*own).try_into().unwrap_or(i64::MAX);
    usize: Integer, own => (*own).try_into().unwrap_or(i64::MAX);
    f64: Float, own => *own;
    bool: Flag, own => *own;
}

impl<T: Field> Field for Option<T> {
    const TYPE: CellType = T::TYPE;

    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::cell)
    }
}

/// A record that [`row`] has defined.
pub trait Row: Default + serde::Serialize {
    const COLUMNS: &'static [(&'static str, CellType)];
    fn cells(&self) -> impl Iterator<Item = Cell<'_>>;
}

/// Defines a record whose fields are the columns of its CSV, its JSON and its Parquet.
macro_rules! row {
    ($(#[$about:meta])* $name:ident<$life:lifetime> { $($field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Default, serde::Serialize)]
        pub struct $name<$life> {
            $(pub $field: $type,)*
        }

        impl<$life> $crate::render::parquet::Row for $name<$life> {
            const COLUMNS: &'static [(&'static str, $crate::render::parquet::CellType)] =
                &[$((stringify!($field), <$type as $crate::render::parquet::Field>::TYPE)),*];

            fn cells(&self) -> impl Iterator<Item = $crate::render::parquet::Cell<'_>> {
                [$($crate::render::parquet::Field::cell(&self.$field)),*].into_iter()
            }
        }
    };
}
pub(crate) use row;
