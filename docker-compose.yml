# Postgres and the service. docs/compose.md shows how to make the two secrets.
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

  service:
    build: { context: ., target: pilotage }
    command: [pilotage, serve]
    environment:
      PILOTAGE_DB: postgresql://pilotage@postgres:5432/pilotage
      PGPASSWORD: *password
      PILOTAGE_LISTEN: 0.0.0.0:8460
      PILOTAGE_ADVERTISE: &url https://service:8460
      PILOTAGE_HOME: /var/lib/pilotage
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
          import ssl, urllib.request
          trust = ssl.create_default_context(cafile="/var/lib/pilotage/certificate.pem")
          urllib.request.urlopen("https://localhost:8460/readyz", context=trust)
      interval: 5s
      timeout: 5s
      retries: 12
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
