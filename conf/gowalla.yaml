# SNAP's Gowalla check-ins, as downloaded into data/gowalla/. Each row carries its place's coordinates.
lake: ../lakes/gowalla
interactions:
  path: ../data/gowalla/loc-gowalla_totalCheckins.txt.gz
  names: [user_id, timestamp, latitude, longitude, item_id]
filter: {min_user_items: 10, min_item_users: 10}  # most of its places have a single visitor
