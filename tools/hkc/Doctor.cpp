// The options of `hkc doctor`.

#include "hkc/Doctor/Doctor.h"

#include "hkc/Host/Device.h"

#include "Subcommand.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("doctor", "Check and time kernels on this machine's GPU, for a report",
                         act);
cl::opt<std::string>
    device("device", tool::help(listOf(deviceNames()) + "; hip:N or cuda:N for another card"),
           cl::value_desc("DEVICE"), cl::init("auto"), cl::sub(command));
cl::opt<std::string> output("o", cl::desc("The report's file; - for none"), cl::value_desc("FILE"),
                            cl::init("hkc-doctor.txt"), cl::sub(command));
cl::list<std::string> only("only", cl::desc("Make only these checks"), cl::value_desc("NAME,..."),
                           cl::CommaSeparated, cl::sub(command));
cl::opt<bool> quick("quick", cl::desc("Time at small sizes"), cl::sub(command));
cl::opt<unsigned> timeout("timeout", cl::desc("How long a check may take; 0: any time"),
                          cl::value_desc("SECONDS"), cl::init(300), cl::sub(command));
cl::opt<std::string> timed("time", cl::Hidden, cl::sub(command));

Error act() {
  driver::DoctorRequest request{device, output, {only.begin(), only.end()}, quick, timeout};
  return timed.empty() ? driver::doctor(request)
                       : driver::timeForDoctor(request, std::string(timed));
}

} // namespace
