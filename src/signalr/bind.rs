//! Reads a list of arguments as a tuple or as an enum's variant, in either protocol.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, IntoDeserializer, SeqAccess,
    VariantAccess, Visitor,
};

/// Makes a `T` that uses up the whole list. If `T` is an enum, the text names the variant.
pub(super) struct Bind<'a, T>(pub &'a str, pub PhantomData<T>);

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Bind<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bind<'_, T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of arguments")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut values: A) -> Result<T, A::Error> {
        let bound = T::deserialize(List {
            variant: self.0,
            values: &mut values,
        })?;
        values.next_element::<Surplus>()?;
        Ok(bound)
    }
}

/// An argument that should not be there. It fails without being read.
enum Surplus {}

impl<'de> Deserialize<'de> for Surplus {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(Error::custom("too many arguments"))
    }
}

/// Offers the arguments in whichever shape the type asks for.
struct List<'a, A> {
    variant: &'a str,
    values: A,
}

impl<'de, A: SeqAccess<'de>> Deserializer<'de> for List<'_, A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_seq(self.values)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_unit()
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_enum(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de, A: SeqAccess<'de>> EnumAccess<'de> for List<'_, A> {
    type Error = A::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), A::Error> {
        seed.deserialize(self.variant.into_deserializer())
            .map(|variant| (variant, self))
    }
}

impl<'de, A: SeqAccess<'de>> VariantAccess<'de> for List<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(
        mut self,
        seed: S,
    ) -> Result<S::Value, A::Error> {
        let value = self.values.next_element_seed(seed)?;
        value.ok_or_else(|| Error::invalid_length(0, &"one argument"))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _len: usize, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_seq(self.values)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_seq(self.values)
    }
}
