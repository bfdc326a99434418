# The data sets that the configs name, with paths under --data-root (default: data).
# An entry has the options of a source (docs/training.md), and under `train` or `test` those that
# differ between the two. A list stands for its members, and a path ending in * for each folder.

coco:
  split: all
  train: &coco_train {path: coco/annotations/instances_train2017.json}
  test: &coco_val {path: coco/annotations/instances_val2017.json}
lvis:
  split: all
  images: coco
  train: &lvis_train {path: lvis/lvis_v1_train.json}
  test: &lvis_val {path: lvis/lvis_v1_val.json}
lvis_minival: {path: lvis/lvis_v1_minival_inserted_image_name.json, images: coco, split: all}
objects365: {path: objects365}
phrasecut: &phrasecut {path: VGPhraseCut_v0}
rf100: {path: rf100/*}
voc: {path: VOCdevkit}
wider_face: {path: wider_face}
wider_pedestrian: {path: wider_pedestrian}
flickr30k:
  split: all
  images: flickr30k/flickr30k_images
  train: {path: flickr30k/final_flickr_separateGT_train.json}
  test: {path: flickr30k/final_flickr_separateGT_val.json}
# Any folder of grounding data, or a link to one. The paper's own, from GCC3M, is not public.
grounding: {path: grounding}

# About half of Visual Genome, whose images PhraseCut and GQA use, comes from COCO.
phrasecut_without_coco: {<<: *phrasecut, without_coco: visual_genome/image_data.json}
gqa_without_coco:
  path: gqa/final_mixed_train_no_coco.json
  images: gqa/images
  split: all
  without_coco: visual_genome/image_data.json

omdet_v1: [coco, objects365, lvis, phrasecut, rf100]
omdet_v2: [objects365, phrasecut_without_coco, rf100, flickr30k, gqa_without_coco]
four_sets: [coco, voc, wider_face, wider_pedestrian]

ov_lvis:
  split: all
  images: coco
  train: {<<: *lvis_train, frequencies: cf}
  test: *lvis_val
ov_coco:
  split: all
  train:
    <<: *coco_train
    classes: &base [apple, backpack, banana, bear, bed, bench, bicycle, bird, boat, book, bottle,
      bowl, broccoli, car, carrot, chair, clock, donut, fork, frisbee, giraffe, handbag, horse,
      kite, laptop, microwave, motorcycle, mouse, orange, oven, person, pizza, refrigerator,
      remote, sandwich, sheep, skis, spoon, suitcase, surfboard, toaster, toilet, toothbrush,
      train, truck, tv, vase, zebra]
  test:
    <<: *coco_val
    groups:
      base: *base
      novel: [airplane, bus, cake, cat, couch, cow, cup, dog, elephant, keyboard, knife, scissors,
        sink, skateboard, snowboard, tie, umbrella]

odinw13:
  - {name: AerialMaritimeDrone_large, path: odinw/AerialMaritimeDrone/large}
  - {name: Aquarium, path: odinw/Aquarium/Aquarium Combined.v2-raw-1024.coco}
  - {name: CottontailRabbits, path: odinw/CottontailRabbits}
  - {name: EgoHands_generic, path: odinw/EgoHands/generic}
  - {name: NorthAmericaMushrooms, path: odinw/NorthAmericaMushrooms/North American Mushrooms.v1-416x416.coco}
  - {name: Packages, path: odinw/Packages/Raw}
  - {name: PascalVOC, path: odinw/PascalVOC}
  - {name: pistols, path: odinw/pistols/export}
  - {name: pothole, path: odinw/pothole}
  - {name: Raccoon, path: odinw/Raccoon/Raccoon.v2-raw.coco}
  - {name: ShellfishOpenImages, path: odinw/ShellfishOpenImages/raw}
  - {name: thermalDogsAndPeople, path: odinw/thermalDogsAndPeople}
  - {name: VehiclesOpenImages, path: odinw/VehiclesOpenImages/416x416}
odinw35:
  - odinw13
  - {name: AerialMaritimeDrone_tiled, path: odinw/AerialMaritimeDrone/tiled}
  - {name: AmericanSignLanguageLetters, path: odinw/AmericanSignLanguageLetters/American Sign Language Letters.v1-v1.coco}
  - {name: BCCD, path: odinw/BCCD/BCCD.v3-raw.coco}
  - {name: boggleBoards, path: odinw/boggleBoards/416x416AutoOrient/export}
  - {name: brackishUnderwater, path: odinw/brackishUnderwater/960x540}
  - {name: ChessPieces, path: odinw/ChessPieces/Chess Pieces.v23-raw.coco}
  - {name: dice, path: odinw/dice/mediumColor/export}
  - {name: DroneControl, path: odinw/DroneControl/Drone Control.v3-raw.coco}
  - {name: EgoHands_specific, path: odinw/EgoHands/specific}
  - {name: HardHatWorkers, path: odinw/HardHatWorkers/raw}
  - {name: MaskWearing, path: odinw/MaskWearing/raw}
  - {name: MountainDewCommercial, path: odinw/MountainDewCommercial}
  - {name: openPoetryVision, path: odinw/openPoetryVision/512x512}
  - {name: OxfordPets_by_breed, path: odinw/OxfordPets/by-breed}
  - {name: OxfordPets_by_species, path: odinw/OxfordPets/by-species}
  - {name: PKLot, path: odinw/PKLot/640}
  - {name: plantdoc, path: odinw/plantdoc/416x416}
  - {name: selfdrivingCar, path: odinw/selfdrivingCar/fixedLarge/export}
  - {name: ThermalCheetah, path: odinw/ThermalCheetah}
  - {name: UnoCards, path: odinw/UnoCards/raw}
  - {name: websiteScreenshots, path: odinw/websiteScreenshots}
  - {name: WildfireSmoke, path: odinw/WildfireSmoke}
