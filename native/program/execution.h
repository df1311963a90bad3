// One run of one instruction.
#pragma once

#include "platform/threads.h"

namespace convolt {

// Holds what the tasks of that run share. It owns no threads: whoever has a team decides when and
// where each task runs.
class Execution {
 public:
  virtual ~Execution() = default;

  // Any thread may call it, once for each task and in any order. It does not throw.
  virtual void run_task(Index task, Workspace&) = 0;
  // What can be done only after all tasks, such as a repair.
  virtual void finish(Team&) {}
};

// Runs all of an execution's tasks, and finishes it.
inline void complete(Execution& execution, const TaskSet& tasks, Team& team) {
  team.run(tasks, [&](Index task, Workspace& workspace) { execution.run_task(task, workspace); });
  execution.finish(team);
}

}  // namespace convolt
