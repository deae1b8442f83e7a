// Answers each line of observed values on stdin with a line of action values on stdout.

#include <cstdlib>
#include <iostream>
#include <limits>
#include <sstream>

#include "planner.h"

namespace {

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

double Seconds(const char* text) {
  char* end;
  const double seconds = std::strtod(text, &end);
  return *end ? NAN : seconds;
}

void Announce(const epcc::v1::Task& task) {
  std::cout << task.name() << " at " << task.rate_hz() << " Hz:";
  for (const auto& key : task.observations()) {
    for (const auto& value : key.values()) std::cout << ' ' << value.name();
  }
  std::cout << " ->";
  for (const auto& value : task.action()) std::cout << ' ' << value.name();
  std::cout << std::endl;
}

epcc::Observation Parse(const std::string& line, const epcc::v1::Task& task) {
  std::istringstream numbers(line);
  epcc::Observation observation;
  int count = 0;
  for (const auto& key : task.observations()) {
    for (float& number : observation[key.key()] = epcc::Vector(key.values_size())) numbers >> number;
    count += key.values_size();
  }
  if (std::string extra; !numbers || numbers >> extra) {
    throw std::runtime_error("Each line needs " + std::to_string(count) + " finite numbers.");
  }
  return observation;
}

void Drive(epcc::Planner& planner) {
  Announce(planner.task());
  std::cout.precision(std::numeric_limits<float>::max_digits10);
  for (std::string line; std::getline(std::cin, line);) {
    const bool was_halted = planner.halted();
    const epcc::Vector action = planner.Act(Parse(line, planner.task()));
    if (planner.halted() && !was_halted) std::cerr << "Halted: the robot has held still for too long.\n";
    for (size_t index = 0; index < action.size(); ++index) std::cout << (index ? " " : "") << action[index];
    std::cout << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3 || argc > 5) {
    std::cerr << "Usage: epcc-client ADDRESS TASK [DEADLINE_S [MAX_HOLD_S]]\n";
    return 2;
  }
  epcc::Options options;
  if (argc > 3) options.deadline_s = Seconds(argv[3]);
  if (argc > 4) options.max_hold_s = Seconds(argv[4]);
  options.ca = Environment("EPCC_CA");
  options.token = Environment("EPCC_TOKEN");
  try {
    epcc::Planner planner(argv[1], argv[2], options);
    Drive(planner);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
