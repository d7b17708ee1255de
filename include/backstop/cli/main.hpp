#pragma once

namespace backstop::cli {

// Reads the command line, runs the command and gives the exit status.
int main(int argc, char** argv);

}  // namespace backstop::cli
