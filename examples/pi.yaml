# Estimates pi by throwing darts, in three steps. It needs only sh and awk.
#   pilotage run examples/pi.yaml --logs
name: pi
units:
  - name: prepare
    command: mkdir -p pi-darts

  - name: throw                # throw.1 to throw.8, as many at once as there are cores
    array: 1-8
    after: [prepare]
    cwd: pi-darts
    stdout: hits-{{index}}.txt
    retries: 1
    timeout: 5m
    command:
      - awk
      - |
        BEGIN {
          srand({{index}})
          for (darts = 0; darts < 500000; darts++) hits += rand() ^ 2 + rand() ^ 2 < 1
          print hits, darts
        }

  - name: estimate
    after: [throw]
    command: |
      awk '{ hits += $1; darts += $2 } END { printf "pi is about %.4f\n", 4 * hits / darts }' pi-darts/hits-*.txt

  - name: clean
    after_any: [estimate]      # also if a step failed
    command: rm -f pi-darts/hits-*.txt && rmdir pi-darts
