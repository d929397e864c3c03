//! TypeScript types for a server's hubs, made by [ts-rs](ts_rs) from the Rust types.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use serde::Serialize;
use ts_rs::{TS, TypeVisitor};

use super::{
    Connection, Download, Entity, EntityPage, Hub, HubError, Method, Methods, StreamMethod, Upload,
};
use crate::rules::ids::{EntityId, UserId};

/// The types of some hubs, as the text of a `.d.ts` file for the `oneseat-client` package. They
/// describe JSON, and MessagePack in the default [layout](Hub::LAYOUT).
#[derive(Default)]
#[must_use]
pub struct Typescript {
    visited: BTreeSet<TypeId>,
    /// By the type's name.
    declarations: BTreeMap<String, String>,
    /// By the hub's path, the entries of each part of it.
    hubs: BTreeMap<&'static str, BTreeMap<&'static str, Vec<String>>>,
}

/// Adds a method's type to a hub's.
pub(super) type Describe = fn(&mut Typescript, &'static str);

const PARTS: [&str; 4] = ["methods", "streams", "events", "views"];

fn config() -> ts_rs::Config {
    ts_rs::Config::new().with_large_int("number")
}

impl Typescript {
    /// Adds a hub's events, and the methods that it lists through [`Methods::typed`].
    pub fn hub<H: Hub<Event: TS>>(mut self) -> Self {
        for (name, describe) in Methods::<H>::of_hub().described {
            describe(&mut self, name);
        }
        H::Event::visit_dependencies(&mut self);
        self.part::<H>("events")
            .extend(events(&H::Event::inline(&config())));
        self
    }

    /// Adds the type of an entity's views. Pass the function that its [`Entity::view`] calls.
    pub fn view<E: Entity, V: Serialize + TS + 'static>(mut self, _: fn(&E, &UserId) -> V) -> Self {
        let entry = format!("{:?}: {}", E::KIND, self.name::<V>());
        self.part::<E::Hub>("views").push(entry);
        self
    }

    /// The file's text.
    #[must_use]
    pub fn text(&self) -> String {
        let mut text = String::from("// Written from the server's Rust types. Do not edit.\n\n");
        text.extend(
            self.declarations
                .values()
                .map(|it| format!("export {it}\n")),
        );
        text += "\nexport type Hubs = {\n";
        for (path, parts) in &self.hubs {
            text += &format!("  {:?}: {{\n", path.trim_start_matches('/'));
            for part in PARTS {
                let entries = parts.get(part).into_iter().flatten();
                let entries = String::from_iter(entries.map(|it| format!("      {it};\n")));
                text += &format!("    {part}: {{\n{entries}    }};\n");
            }
            text += "  };\n";
        }
        text + "};\n"
    }

    /// For a test: checks that a file has these types, or with `WRITE_TYPES=1` writes them there.
    ///
    /// # Panics
    ///
    /// If the file is stale, or cannot be written.
    pub fn check(&self, file: impl AsRef<Path>) {
        let (file, text) = (file.as_ref(), self.text());
        if env::var_os("WRITE_TYPES").is_some() {
            fs::write(file, &text).expect("the types can be written");
        }
        let is_current = fs::read_to_string(file).is_ok_and(|it| it.lines().eq(text.lines()));
        assert!(
            is_current,
            "{} is stale: run this test with WRITE_TYPES=1",
            file.display()
        );
    }

    fn part<H: Hub>(&mut self, part: &'static str) -> &mut Vec<String> {
        self.hubs
            .entry(H::PATH)
            .or_default()
            .entry(part)
            .or_default()
    }

    fn name<T: TS + ?Sized + 'static>(&mut self) -> String {
        self.visit::<T>();
        T::name(&config())
    }

    fn method<H: Hub, Args: Parameters, R: TS + 'static>(&mut self, name: &'static str) {
        let (mut arguments, mut item) = (Vec::new(), None);
        Args::describe(self, &mut arguments, &mut item);
        let part = item.as_ref().map_or("methods", |_| "streams");
        let (arguments, result) = (
            arguments.join(", "),
            item.unwrap_or_else(|| self.name::<R>()),
        );
        let entry = format!("{name:?}: {{ args: [{arguments}]; result: {result} }}");
        self.part::<H>(part).push(entry);
    }
}

impl TypeVisitor for Typescript {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if !self.visited.insert(TypeId::of::<T>()) {
            return;
        }
        if T::output_path().is_some() {
            let (name, declaration) = (T::ident(&config()), T::decl(&config()));
            let other = self.declarations.insert(name.clone(), declaration.clone());
            let clash = "give one another name with #[ts(rename = \"…\")]";
            assert!(
                other.is_none_or(|it| it == declaration),
                "two types are named {name}: {clash}"
            );
        }
        T::visit_dependencies(self);
        T::visit_generics(self);
    }
}

/// Each event's arguments as a tuple, from the type that ts-rs gives an enum.
fn events(union: &str) -> Vec<String> {
    let mut pieces = union.split("/**");
    let first = pieces.next().unwrap_or_default().to_owned();
    let union = pieces.fold(first, |all, it| {
        all + it.split_once("*/").map_or("", |it| it.1)
    });
    let event = |variant: &str| {
        let Some(variant) = variant
            .strip_prefix('{')
            .and_then(|it| it.strip_suffix('}'))
        else {
            return variant.starts_with('"').then(|| format!("{variant}: []"));
        };
        let (name, fields) = variant.split_once("\":")?;
        let fields = Vec::from_iter(fields.split_whitespace()).join(" ");
        let arguments = match fields
            .strip_prefix("{ ")
            .and_then(|it| it.strip_suffix(" }"))
        {
            Some(named) if !named.starts_with('[') && alternatives(&fields).count() == 1 => {
                format!("[{}]", named.trim_end_matches(','))
            }
            _ if fields.starts_with('[') => fields,
            _ => format!("[{fields}]"),
        };
        Some(format!("{}\": {arguments}", name.trim()))
    };
    alternatives(&union).filter_map(event).collect()
}

/// The parts of a union type.
fn alternatives(union: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = union.split(move |letter| {
        depth += i32::from("{[<(".contains(letter)) - i32::from("}]>)".contains(letter));
        depth == 0 && letter == '|'
    });
    parts.map(str::trim)
}

/// Lists methods as [`Methods`] does, and records their types for [`Typescript`].
pub struct TypedMethods<'a, H: Hub>(&'a mut Methods<H>);

impl<H: Hub> Methods<H> {
    /// Goes on with methods whose arguments and results derive [`TS`].
    pub fn typed(&mut self) -> TypedMethods<'_, H> {
        TypedMethods(self)
    }
}

impl<H: Hub> TypedMethods<'_, H> {
    /// As [`Methods::add`].
    pub fn add<Args: Parameters, R: TS + 'static>(
        &mut self,
        name: &'static str,
        method: impl Method<H, Args> + Returns<H, Args, R, true>,
    ) -> &mut Self {
        self.0.add(name, method);
        self.0
            .described
            .push((name, Typescript::method::<H, Args, R>));
        self
    }

    /// As [`Methods::add_stream`].
    pub fn add_stream<Args: Parameters, R: TS + 'static>(
        &mut self,
        name: &'static str,
        method: impl StreamMethod<H, Args> + Returns<H, Args, R, false>,
    ) -> &mut Self {
        self.0.add_stream(name, method);
        self.0
            .described
            .push((name, Typescript::method::<H, Args, R>));
        self
    }
}

/// A method whose result is an `R`.
pub trait Returns<H, Args, R, const TAKES_SELF: bool> {}

/// One parameter of a method.
pub trait Parameter: 'static {
    /// Adds to what the client passes, or names the items that it gets.
    fn describe(types: &mut Typescript, arguments: &mut Vec<String>, item: &mut Option<String>);
}

/// All parameters of a method.
#[diagnostic::on_unimplemented(note = "each argument of a typed method must derive `ts_rs::TS`")]
pub trait Parameters: 'static {
    /// As [`Parameter::describe`].
    fn describe(types: &mut Typescript, arguments: &mut Vec<String>, item: &mut Option<String>);
}

impl<T: TS + 'static> Parameter for T {
    fn describe(types: &mut Typescript, arguments: &mut Vec<String>, _: &mut Option<String>) {
        arguments.push(types.name::<T>());
    }
}

impl<T: TS + 'static> Parameter for Upload<T> {
    fn describe(types: &mut Typescript, arguments: &mut Vec<String>, _: &mut Option<String>) {
        arguments.push(format!(
            "import(\"@microsoft/signalr\").IStreamResult<{}>",
            types.name::<T>()
        ));
    }
}

impl<T: TS + ?Sized + 'static> Parameter for Download<T> {
    fn describe(types: &mut Typescript, _: &mut Vec<String>, item: &mut Option<String>) {
        *item = Some(types.name::<T>());
    }
}

macro_rules! arities {
    () => { arities!(@one); };
    ($First:ident $($Rest:ident)*) => { arities!(@one $First $($Rest)*); arities!($($Rest)*); };
    (@one $($A:ident)*) => {
        impl<H: Hub, F, R, $($A),*> Returns<H, ($($A,)*), R, true> for F
        where F: AsyncFn(&mut H, &Connection<H>, $($A),*) -> Result<R, HubError> {}

        impl<H: Hub, F, R, $($A),*> Returns<H, ($($A,)*), R, false> for F
        where F: AsyncFn(&Connection<H>, $($A),*) -> Result<R, HubError> {}

        impl<$($A: Parameter),*> Parameters for ($($A,)*) {
            fn describe(_types: &mut Typescript, _arguments: &mut Vec<String>, _item: &mut Option<String>) {
                $($A::describe(_types, _arguments, _item);)*
            }
        }
    };
}

arities!(A1 A2 A3 A4 A5 A6 A7 A8);

macro_rules! written_as {
    ($($Type:ty => $text:literal,)*) => {$(
        impl TS for $Type {
            type WithoutGenerics = Self;
            type OptionInnerType = Self;

            fn name(_: &ts_rs::Config) -> String {
                $text.to_owned()
            }

            fn inline(_: &ts_rs::Config) -> String {
                $text.to_owned()
            }
        }
    )*};
}

written_as! {
    UserId => "string",
    EntityId => "number",
    EntityPage => "Readonly<{ entities: Array<{ id: number, members: number, summary: unknown }>, next: number | null, partial: boolean }>",
}
