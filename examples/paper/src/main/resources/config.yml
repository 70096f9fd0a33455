# On a network, give every server the same database, such as
# jdbc:mysql://db.example.com/network?user=game&password=secret
database: jdbc:sqlite:plugins/CraftbusExample/players.db
