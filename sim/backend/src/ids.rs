//! The numbers by which a program's parts refer to each other. Each kind has its own type, so none can index
//! another's table.

index_vec::define_index_type! {
    /// A variable: the storage behind a tensor and all its views.
    pub struct VarId = u32;
}

index_vec::define_index_type! {
    /// A step. One in a function stands at a [`Position`] for each call.
    pub struct StepId = u32;
}

index_vec::define_index_type! {
    /// A place in the program once its calls are expanded, counted in program order.
    pub struct Position = u32;
}
