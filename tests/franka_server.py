"""franky-sim with a part between the fingers, and with the faults that it does not simulate. It runs in its own Python.

Each line of its input is one of: reflex, press, push, release, ask. It answers each with whether the hand grips.
"""

import os
import select
import sys

from franky_sim import SimulationServer
from franky_sim.franka_robot_protocol import AutomaticErrorRecoveryCommand, MoveStatus, RobotCommand, RobotMode
from franky_sim.franka_robot_server import FrankaRobotServer
from franky_sim.franka_server import BaseCommand
from franky_sim.mujoco_simulator import MujocoSimulator

if os.readlink("/proc/self/ns/net") == os.environ["OUTER_NETWORK"]:  # noqa: PTH115
    sys.exit("franky-sim listens on every interface, so it needs a network namespace of its own")

PART_WIDTH_M = 0.06
overrides = {}
true_state, recover = FrankaRobotServer.robot_state.fget, AutomaticErrorRecoveryCommand.handle
FrankaRobotServer.robot_state = property(lambda server: true_state(server).replace(**overrides))
AutomaticErrorRecoveryCommand.handle = lambda command, server: (overrides.clear(), recover(command, server))


def abort(server, mode, status):
    overrides["robot_mode"] = mode
    server.stop_motion(send_preemption_signal=False)
    if server.current_motion_id:
        BaseCommand.send_response(server._tcp_socket, RobotCommand.kMove, server.current_motion_id, status)
        server.reset_current_motion_id()


with MujocoSimulator() as simulator:
    simulator.add_robot(initial_hand_width=0.08)
    with SimulationServer(simulator, ["127.0.0.1"]) as server:
        for finger in range(simulator.model.njnt)[-2:]:
            simulator.model.jnt_range[finger, 0] = PART_WIDTH_M / 2
        print("ready", flush=True)
        while True:
            server.run_once()
            if select.select([0], [], [], 0)[0]:
                match os.read(0, 64).strip():
                    case b"reflex":
                        abort(server.robot_servers[0], RobotMode.kReflex, MoveStatus.kReflexAborted)
                    case b"press":
                        abort(server.robot_servers[0], RobotMode.kUserStopped, MoveStatus.kEmergencyAborted)
                    case b"push":
                        overrides["O_F_ext_hat_K"] = (3.0, 0.0, -4.0, 1.0, 1.0, 1.0)
                    case b"release":
                        overrides.clear()
                    case b"":
                        break
                gripping = server.robot_servers[0].gripper_server._is_grasping
                print("gripping" if gripping else "loose", flush=True)
