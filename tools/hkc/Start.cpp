// In the wheel this is the whole program, and the commands are in the compiler's library.

extern "C" int hkcMain(int argc, char **argv);

int main(int argc, char **argv) { return hkcMain(argc, argv); }
