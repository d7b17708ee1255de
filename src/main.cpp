#include "backstop/cli/main.hpp"

int main(int argc, char** argv) { return backstop::cli::main(argc, argv); }
