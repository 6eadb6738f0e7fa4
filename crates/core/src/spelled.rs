//! Options that are one word of a few.

/// Gives an enum the `name` of each variant, and reads those in any letter case.
#[doc(hidden)]
#[macro_export]
macro_rules! spelled {
    ($type:ident is $noun:literal: $($variant:ident = $name:literal),*) => {
        impl $type {
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            /// Its spelling on the command line.
            pub fn name(self) -> &'static str {
                match self { $($type::$variant => $name),* }
            }
        }

        #[doc = concat!("Reads one of:", $(" `", $name, "`"),*)]
        impl std::str::FromStr for $type {
            type Err = $crate::Error;
            fn from_str(name: &str) -> $crate::Result<$type> {
                match &*name.trim().to_ascii_lowercase().replace(['_', ' '], "-") {
                    $($name => Ok($type::$variant),)*
                    _ => Err($crate::Error::input(format!(
                        "`{name}` is not {}; there are {}", $noun, $crate::text::list($type::NAMES)
                    ))),
                }
            }
        }
    };
}
