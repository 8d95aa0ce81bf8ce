# Eight studies, one after another. Each reads some of eight recordings, a unit for each.
name: studies
units:
  - &study
    name: calibrate
    array: 0-7
    command: cksum recording
    inputs: ["recordings/{{index}} > recording"]
    rank: TARGET.fast  # like all users, these prefer the fast nodes
    runtime: 10
    attributes:
      FileSizes: {"recordings/{{index}}": 4194304}  # so that a simulation needs no files
  - {<<: *study, name: tracks, array: "0,2,3,5,7", after: [calibrate]}
  - {<<: *study, name: jets, array: "1,2,4,5,6,7", after: [tracks]}
  - {<<: *study, name: muons, array: "0,1,3,6", after: [jets]}
  - {<<: *study, name: photons, array: "1-7", after: [muons]}
  - {<<: *study, name: taus, array: "0,1,2,4,6", after: [photons]}
  - {<<: *study, name: pileup, array: "2-7", after: [taus]}
  - {<<: *study, name: summary, array: 0-7, after: [pileup]}
