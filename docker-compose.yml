# Postgres, the service, two agents and an outside scheduler. docs/compose.md shows how to make the two secrets.
services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: pilotage
      POSTGRES_DB: pilotage
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, see docs/compose.md}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image's set-up runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pilotage]
      interval: 2s
      timeout: 5s
      retries: 30
    restart: unless-stopped

  service: &service
    build: { context: ., target: pilotage }
    command: [pilotage, serve]
    environment: &settings
      PILOTAGE_DB: postgresql://pilotage@postgres:5432/pilotage
      PGPASSWORD: *password
      PILOTAGE_LISTEN: 0.0.0.0:8460
      PILOTAGE_ADVERTISE: &url https://service:8460
      PILOTAGE_TLS_NAMES: service,standby
      PILOTAGE_HOME: /var/lib/pilotage
      PEER: standby
      PILOTAGE_ADMIN_TOKEN: &admin-token ${PILOTAGE_ADMIN_TOKEN:?set it in .env, see docs/compose.md}
    ports:
      - 127.0.0.1:8460:8460
    volumes:
      - home:/var/lib/pilotage
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import os, ssl, urllib.error, urllib.request
          trust = ssl.create_default_context(cafile="/var/lib/pilotage/certificate.pem")
          try:
              urllib.request.urlopen("https://localhost:8460/readyz", context=trust)
          except urllib.error.HTTPError:  # then it is well if it stands by for the other
              urllib.request.urlopen(f"https://{os.environ['PEER']}:8460/readyz", context=trust)
      interval: 5s
      timeout: 5s
      retries: 12
    restart: unless-stopped

  # It shares `home`, and so the blobs and the certificate.
  standby:
    <<: *service
    profiles: [standby]
    environment: { <<: *settings, PILOTAGE_ADVERTISE: "https://standby:8460", PEER: service }
    ports:
      - 127.0.0.1:8461:8460
    depends_on:
      service: { condition: service_healthy }

  # Each role gets a volume with its token and the certificate. Only these two steps see `home`, which
  # holds the admin's token and the certificate's key, so no unit can read those.
  agent-token: &make-token
    build: { context: ., target: pilotage }
    command:
      - sh
      - -ec
      - |
        cd /var/lib/pilotage
        umask 077
        cp "$$PILOTAGE_CA" certificate.pem
        if [ ! -s token ]; then
          pilotage token revoke "compose-$$ROLE" 2>/dev/null || true  # one whose file is gone
          pilotage token create "compose-$$ROLE" --role "$$ROLE" > token
        fi
    environment: &as-admin
      ROLE: agent
      PILOTAGE_URL: &both https://service:8460,https://standby:8460
      PILOTAGE_TOKEN: *admin-token
      PILOTAGE_CA: /var/lib/service/certificate.pem
    volumes:
      - agent-access:/var/lib/pilotage
      - home:/var/lib/service:ro
    depends_on:
      service: { condition: service_healthy }

  scheduler-token:
    <<: *make-token
    environment: { <<: *as-admin, ROLE: scheduler }
    volumes:
      - scheduler-access:/var/lib/pilotage
      - home:/var/lib/service:ro

  agent1: &agent
    build: { context: ., target: pilotage }
    hostname: agent1
    init: true
    command: [sh, -c, "PILOTAGE_TOKEN=$$(cat /var/lib/access/token) exec pilotage agent"]
    environment: &as-client
      PILOTAGE_URL: *both
      PILOTAGE_CA: /var/lib/access/certificate.pem
      PILOTAGE_HOME: /var/lib/pilotage
    volumes:
      - agent-access:/var/lib/access:ro
    depends_on:
      agent-token: { condition: service_completed_successfully }
    restart: unless-stopped

  agent2:
    <<: *agent
    hostname: agent2

  scheduler:
    build: { context: ., target: pilotage }
    init: true
    command: [sh, -c, "PILOTAGE_TOKEN=$$(cat /var/lib/access/token) exec pilotage scheduler --name outside"]
    environment: *as-client
    volumes:
      - scheduler-access:/var/lib/access:ro
    depends_on:
      scheduler-token: { condition: service_completed_successfully }
    restart: unless-stopped

  tests:
    profiles: [tests]
    build: { context: ., target: tests }
    command: [pytest, -p, "no:cacheprovider", tests/service/integration]
    environment:
      PILOTAGE_URL: *url
      PILOTAGE_TOKEN: *admin-token
      PILOTAGE_CA: /var/lib/pilotage/certificate.pem
    volumes:
      - home:/var/lib/pilotage:ro
    depends_on:
      service: { condition: service_healthy }

volumes:
  database:
  home:
  agent-access:
  scheduler-access:
