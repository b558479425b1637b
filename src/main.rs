mod config; mod engine; mod host; mod state; mod sys; mod types; fn main(){}
