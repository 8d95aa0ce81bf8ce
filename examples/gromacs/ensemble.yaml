# A box of water, simulated 16 times from different starting velocities. README.md says how to run it.
name: ensemble
units:
  - name: prepare
    command: |
      set -e
      {{site.gmx}} -quiet solvate -cs spc216.gro -box 2.1 -p topol.top -o box.gro
      {{site.gmx}} -quiet grompp -f minimise.mdp -c box.gro -p topol.top -o minimise.tpr
      {{site.gmx}} -quiet mdrun -s minimise.tpr -c start.gro -ntmpi 1 -ntomp "$PILOTAGE_CORES"
    inputs: ["inputs/water.top > topol.top", inputs/minimise.mdp]
    outputs: [start.gro, topol.top]
    runtime: 30s

  - name: replica
    array: 0-15
    command: |
      set -e
      echo "gen-seed = {{index}}" >> md.mdp
      {{site.gmx}} -quiet grompp -f md.mdp -c start.gro -p topol.top -o md.tpr
      {{site.gmx}} -quiet mdrun -deffnm md -ntmpi 1 -ntomp "$PILOTAGE_CORES"
      printf 'Potential\nTemperature\n' | {{site.gmx}} -quiet energy -f md.edr -xvg none -o energy.xvg
    inputs: [inputs/md.mdp, "prepare:start.gro", "prepare:topol.top"]
    outputs: ["energy.xvg > energies/{{index}}.xvg", md.log, md.gro]
    runtime: 1m

  - name: analyse
    command: ./analyse.sh energies/*.xvg > summary.txt
    inputs: [analyse.sh, "replica:energies/*.xvg > energies/"]
    outputs: [summary.txt]
    runtime: 10s
