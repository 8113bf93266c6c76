/// Items always come from mimalloc. Tables and buffers should share its pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tallyd::cli::main()
}
