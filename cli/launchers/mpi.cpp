// For a build with MPI: each process that mpirun starts is one rank.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <climits>

#include "cli/launcher.h"
#include "ir/error.h"

namespace assay::cli {
namespace {

// MPI's own error handler ends the whole job, so no call here can return a failure.
class Processes final : public Cluster {
 public:
  Processes(int ranks, int rank) : Cluster(ranks), rank_(rank) {}

  std::vector<int> local_ranks() const override { return {rank_}; }

  std::vector<std::string> share(std::string bytes, Audience audience) override {
    std::vector<int64_t> sizes(ranks());
    const int64_t own = std::ssize(bytes);
    MPI_Allgather(&own, 1, MPI_INT64_T, sizes.data(), 1, MPI_INT64_T, MPI_COMM_WORLD);
    std::vector<std::string> all(ranks());
    all[rank_] = std::move(bytes);
    for (int sender = 0; sender < ranks(); ++sender) {
      const bool is_ours = audience == Audience::Everyone || (sender != 0 && (rank_ == 0 || rank_ == sender));
      if (is_ours) all[sender].resize(sizes[sender]);
      for (int64_t done = 0; is_ours && done < sizes[sender]; done += INT_MAX) {
        pass(&all[sender][done], static_cast<int>(std::min<int64_t>(INT_MAX, sizes[sender] - done)), sender, audience);
      }
    }
    return all;
  }

 private:
  void pass(char* data, int count, int sender, Audience audience) const {
    if (audience == Audience::Everyone) {
      MPI_Bcast(data, count, MPI_BYTE, sender, MPI_COMM_WORLD);
    } else if (rank_ == sender) {
      MPI_Send(data, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(data, count, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }

  int rank_;
};

}  // namespace

std::unique_ptr<Cluster> join_processes() {
  if (!is_under_mpirun()) return nullptr;
  int provided = 0;
  int ranks = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return std::make_unique<Processes>(ranks, rank);
}

void leave_processes() {
  if (is_under_mpirun()) MPI_Finalize();
}

}  // namespace assay::cli
