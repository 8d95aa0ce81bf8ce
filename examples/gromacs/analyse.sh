#!/bin/sh
# The mean potential energy and temperature of each replica, and their spread over the ensemble.
exec awk '
    FNR == 1 { name[++n] = FILENAME }
    { frames[n]++; potential[n] += $2; temperature[n] += $3 }
    END {
        for (i = 1; i <= n; i++) {
            mean = potential[i] / frames[i]
            printf "%-18s %10.1f kJ/mol %7.1f K\n", name[i], mean, temperature[i] / frames[i]
            sum += mean
            squares += mean * mean
        }
        spread = n > 1 ? sqrt((squares - sum * sum / n) / (n - 1)) : 0
        printf "%d replicas: potential energy %.1f +/- %.1f kJ/mol\n", n, sum / n, spread
    }
' "$@"
