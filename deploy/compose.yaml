# Add this service to the compose file that runs the servers. docs/deploy.md has the steps.
services:
  craftbus:
    build: ..
    restart: unless-stopped
    # Keep this above limits.drain-seconds.
    stop_grace_period: 30s
    # A folder, because an editor replaces the file, and a mounted file would keep the old text through a reload.
    # Keep it writable: a relay that stops leaves its state file here, so that members can resume in the next container.
    volumes:
      - ./craftbus:/config
    # Only the link port, and only to this machine. Never publish the game listeners.
    ports:
      - 127.0.0.1:25580:25580
    networks:
      - minecraft

networks:
  minecraft:
    ipam:
      config:
        - subnet: 172.30.0.0/24
