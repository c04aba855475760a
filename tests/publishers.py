"""Invented datasets in each publisher's layout, with the quirks that the publisher documents."""

from dataclasses import dataclass
from pathlib import Path

from helpers import dicom, picture, write_pictures


@dataclass
class Published:
    tables: dict[str, str]
    # The samples that the shipped study should find: path, then class, group and attributes.
    samples: dict[str, tuple]
    attributes: tuple[str, ...]
    reasons: list[str]
    images_left_out: tuple[str, ...] = ()

    def write(self, root):
        for name, text in self.tables.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text.lstrip("\n"))
        write_pictures(
            root, [path for path in (*self.samples, *self.images_left_out) if not is_dicom(path)]
        )
        for seed, path in enumerate(filter(is_dicom, self.samples)):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(dicom(picture(seed), PatientSex="MF"[seed % 2]))
        return root


def is_dicom(path):
    return Path(path).suffix in (".dcm", ".dicom")


LONG = "9" * 38
PADCHEST = Published(
    {
        "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv": f"""
,ImageID,ImageDir,StudyDate_DICOM,PatientID,PatientBirth,PatientSex_DICOM,Projection,Pediatric,\
Manufacturer_DICOM,Labels,labelCUIS
0,a.png,3,20150102,{LONG}1,1950.0,F,PA,No,PhilipsMedicalSystems,['normal'],[]
1,b.png,41.0,20100304,{LONG}2,1941.0,M,PA,,ImagingDynamicsCompanyLtd,"['mass', ' pneumonia']","['C1'
 'C2']"
2,c.png,3,20150102,3,1950.0,F,PA,No,PhilipsMedicalSystems,['atypical pneumonia'],[]
3,d.png,3,20150102,4,1950.0,F,L,No,PhilipsMedicalSystems,['normal'],[]
4,e.png,3,20150102,5,2010.0,F,PA,No,PhilipsMedicalSystems,['normal'],[]
5,f.png,3,20150102,6,1950.0,O,PA,No,PhilipsMedicalSystems,['normal'],[]
6,g.png,3,20150102,7,None,F,PA,No,PhilipsMedicalSystems,"['pneumonia', ' suboptimal study']",[]
7,h.png,3,20150102,8,1950.0,F,PA,No,PhilipsMedicalSystems,,[]
8,216840111366964012_00-043-192.png,3,20150102,9,1950.0,F,PA,No,PhilipsMedicalSystems,['normal'],[]
"""
    },
    {
        "3/a.png": ("other", f"{LONG}1", "Philips", "F", "65"),
        "41/b.png": ("pneumonia", f"{LONG}2", "IDC", "M", "69"),
        "3/c.png": ("other", "3", "Philips", "F", "65"),
    },
    ("scanner", "sex", "age"),
    [
        "Projection is not PA",
        "age is below 18",
        "PatientSex_DICOM is not M or F",
        "Labels is exclude or suboptimal study",
        "label is blank",
        "file is known to be broken",
    ],
)
EXAM = "900719925474099"  # With one more digit, a float could not tell neighbours apart.
EMBED = Published(
    {
        "tables/EMBED_OpenData_clinical.csv": f"""
empi_anon,acc_anon,numfind,side,tissueden
1,{EXAM}2,1,L,
1,{EXAM}2,2,R,1.0
2,{EXAM}3,1,L,2.0
2,{EXAM}3,2,R,3.0
3,{EXAM}4,1,L,3.0
4,{EXAM}5,1,L,4.0
5,{EXAM}6,1,L,5.0
""",
        "tables/EMBED_OpenData_metadata.csv": f"""
empi_anon,acc_anon,anon_dicom_path,FinalImageType,ViewPosition,SeriesDescription,spot_mag,\
PatientSex,ManufacturerModelName
1,{EXAM}2,/mnt/x/images/cohort_1/1/a.dcm,2D,MLO,L MLO,,F,Selenia Dimensions
2,{EXAM}3,./images/cohort_1/2/b.dcm,2D,,R CC,0,F,Senograph 2000D ADS_17.5
3,{EXAM}4,./images/cohort_2/3/c.dcm,2D,CC,R CC,,F,Lorad Selenia
4,{EXAM}5,./images/cohort_2/4/d.dcm,2D,CC,R CC,,F,Clearview CSm
4,{EXAM}5,./images/cohort_2/4/d.dcm,2D,CC,R CC,,F,Clearview CSm
4,{EXAM}5,./images/cohort_2/4/e.dcm,2D,CC,RXCCL,,F,Clearview CSm
4,{EXAM}5,./images/cohort_2/4/f.dcm,2D,CC,R CC,1.0,F,Clearview CSm
4,{EXAM}5,./images/cohort_2/4/g.dcm,cview,CC,R CC,,F,Clearview CSm
5,{EXAM}6,./images/cohort_2/5/h.dcm,2D,CC,R CC,,F,Clearview CSm
""",
    },
    {
        "images/cohort_1/1/a.dcm": ("A", "1", "Selenia Dimensions", "MLO"),
        "images/cohort_1/2/b.dcm": ("B", "2", "Senograph 2000D", "CC"),
        "images/cohort_2/3/c.dcm": ("C", "3", "Lorad Selenia", "CC"),
        "images/cohort_2/4/d.dcm": ("D", "4", "Clearview CSm", "CC"),
    },
    ("scanner", "view"),
    [
        "listed twice",
        "view is not CC or MLO",
        "spot or magnification view",
        "FinalImageType is not 2D",
        "label is blank",
    ],
)
CHEXPERT_HEADER = "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Pleural Effusion"
CHEXPERT = Published(
    {
        "train.csv": f"""{CHEXPERT_HEADER}
CheXpert-v1.0-small/train/patient00001/study1/view1.jpg,Female,61,Frontal,AP,,1.0
CheXpert-v1.0-small/train/patient00002/study1/view1.jpg,Male,0,Frontal,PA,1.0,
CheXpert-v1.0-small/train/patient00002/study1/view2.jpg,Male,0,Lateral,,1.0,
CheXpert-v1.0-small/train/patient00003/study1/view1.jpg,Male,50,Frontal,PA,,-1.0
""",
        "valid.csv": f"""{CHEXPERT_HEADER}
CheXpert-v1.0-small/valid/patient00004/study1/view1.jpg,Unknown,70,Frontal,AP,0.0,0.0
""",
    },
    {
        "train/patient00001/study1/view1.jpg": ("effusion", "patient00001", "AP", "Female", "61"),
        "train/patient00002/study1/view1.jpg": ("other", "patient00002", "PA", "Male", None),
        "valid/patient00004/study1/view1.jpg": ("other", "patient00004", "AP", "Unknown", "70"),
    },
    ("view", "sex", "age"),
    ["AP/PA is not PA or AP", "label is uncertain"],
)
MIMIC_CXR = Published(
    {
        "mimic-cxr-2.0.0-metadata.csv": """
dicom_id,subject_id,study_id,ViewPosition
a-1,19999901,51,PA
a-2,19999901,51,
b-1,10000002,52,AP
c-1,10000002,53,AP
d-1,10000002,54,AP
e-1,10000002,55,AP
""",
        "mimic-cxr-2.0.0-chexpert.csv": """
subject_id,study_id,No Finding,Pneumonia
10000002,52,,1.0
19999901,51,1.0,
10000002,53,,-1.0
10000002,54,,
""",
        "patients.csv": "subject_id,gender\n19999901,F\n",
    },
    {
        "files/p19/p19999901/s51/a-1.jpg": ("normal", "19999901", "PA", "F"),
        "files/p10/p10000002/s52/b-1.jpg": ("pneumonia", "10000002", "AP", None),
    },
    ("view", "sex"),
    ["ViewPosition is not PA or AP", "label is uncertain", "label is blank", "study has no labels"],
)
NIH = Published(
    {
        "Data_Entry_2017.csv": """
Image Index,Finding Labels,Patient ID,Patient Age,Patient Sex,View Position,Image[Width,Height],
01_000.png,No Finding,1,414,F,PA,2500,2048,
02_000.png,Mass|Effusion,2,063Y,M,AP,3056,2544,
02_001.png,Mass,2,63,M,AP,3056,2544,
"""
    },
    {
        "images_001/images/01_000.png": ("no_finding", "1", "PA", "F", None),
        "images_002/images/02_000.png": ("effusion", "2", "AP", "M", "063Y"),
    },
    ("view", "sex", "age"),
    ["label is in no class"],
)
VINDR_CXR = Published(
    {
        "train.csv": """
image_id,class_name,class_id,rad_id,x_min
a,No finding,14,R1,
a,No finding,14,R2,
a,No finding,14,R3,
b,Cardiomegaly,3,R1,7.0
b,Cardiomegaly,3,R2,7.0
b,ILD,5,R3,7.0
c,Cardiomegaly,3,R1,7.0
c,Cardiomegaly,3,R1,8.0
c,Cardiomegaly,3,R1,9.0
c,ILD,5,R2,7.0
c,Atelectasis,1,R3,7.0
"""
    },
    {"train/a.dicom": ("no_finding", None, "M"), "train/b.dicom": ("cardiomegaly", None, "F")},
    ("sex",),
    ["label is in no class"],
)
ISIC_2019 = Published(
    {
        "ISIC_2019_Training_GroundTruth.csv": """
image,MEL,NV,BCC
ISIC_1,1.0,0.0,0.0
ISIC_2_downsampled,0,1,0
ISIC_3,0.0,1.0,0.0
ISIC_4,0.0,0.0,1.0
""",
        "ISIC_2019_Training_Metadata.csv": """
image,age_approx,anatom_site_general,lesion_id,sex
ISIC_3,45.0,back,HAM_1,female
ISIC_1,60.0,head/neck,BCN_1,male
ISIC_2_downsampled,,,,
""",
    },
    {
        "ISIC_2019_Training_Input/ISIC_1.jpg": ("melanoma", "BCN_1", "BCN", "male"),
        "ISIC_2019_Training_Input/ISIC_2_downsampled.jpg": ("nevus", None, None, None),
        "ISIC_2019_Training_Input/ISIC_3.jpg": ("nevus", "HAM_1", "HAM", "female"),
    },
    ("site", "sex"),
    ["label is in no class"],
)
ISIC_2020 = Published(
    {
        "ISIC_2020_Training_GroundTruth_v2.csv": """
image_name,patient_id,lesion_id,sex,age_approx,diagnosis,benign_malignant,target
ISIC_1,IP_1,IL_1,female,45,unknown,benign,0
ISIC_2,IP_2,IL_2,male,70,melanoma,malignant,1
ISIC_3,IP_2,IL_3,,,unknown,benign,0
ISIC_4,IP_1,IL_1,female,45,unknown,benign,0
""",
        "ISIC_2020_Training_Duplicates.csv": "image_name_1,image_name_2\nISIC_1,ISIC_4\n",
    },
    {
        "train/ISIC_1.jpg": ("benign", "IP_1", "female", "younger"),
        "train/ISIC_2.jpg": ("melanoma", "IP_2", "male", "older"),
        "train/ISIC_3.jpg": ("benign", "IP_2", None, None),
    },
    ("sex", "age"),
    ["the publisher lists it as a duplicate"],
)
HAM10000 = Published(
    {
        "HAM10000_metadata": """
lesion_id,image_id,dx,dx_type,age,sex,localization,dataset
HAM_1,ISIC_1,nv,follow_up,45.0,female,back,vidir_modern
HAM_2,ISIC_2.jpg,mel,histo,,unknown,unknown,rosendahl
HAM_3,ISIC_3,bkl,histo,70.0,male,back,rosendahl
"""
    },
    {
        "HAM10000_images_part_1/ISIC_1.jpg": ("nevus", "HAM_1", "vidir_modern"),
        "HAM10000_images_part_2/ISIC_2.jpg": ("melanoma", "HAM_2", "rosendahl"),
    },
    ("site",),
    ["label is in no class"],
)
PATCH = "patches/patient_{0}_node_4/patch_patient_{0}_node_4_x_32_y_64.png"
CAMELYON17 = Published(
    {
        "metadata.csv": """
,patient,node,x_coord,y_coord,tumor,slide,center,split
0,004,4,32,64,1,0,0,0
1,075,4,32,64,0,1,3,0
2,96,4,32,64,0,2,4,1
3,044,4,32,64,1,3,2,0
"""
    },
    {
        PATCH.format("004"): ("tumour", "004", "0"),
        PATCH.format("075"): ("normal", "075", "3"),
        PATCH.format("096"): ("normal", "096", "4"),
        PATCH.format("044"): ("tumour", "044", "2"),
    },
    ("center",),
    [],
)
FMOW = Published(
    {
        "rgb_metadata.csv": """
split,category,country_code,timestamp
seq,zoo,NAM,2016-01-01T00:00:00Z
train,zoo,NAM,2012-01-01T00:00:00Z
test,port,XKX,2017-01-01T00:00:00.5Z
""",
        "country_code_mapping.csv": "name,alpha-2,alpha-3,region\nNamibia,NA,NAM,Africa\n",
    },
    {
        "images/rgb_img_1.png": ("zoo", None, "Africa", "2012"),
        "images/rgb_img_2.png": ("port", None, "Other", "2017"),
    },
    ("region", "year"),
    ["split is seq"],
)
CELEBA = Published(
    {
        "Anno/list_attr_celeba.txt": """
3
Bald Eyeglasses Male No_Beard Smiling Young\x20
000001.jpg -1  1 -1  1  1  1
000002.jpg  1 -1  1 -1 -1 -1
000003.jpg -1 -1 -1  1  1 -1
""",
        "Anno/identity_CelebA.txt": "000003.jpg 5\n000001.jpg 28\n000002.jpg 7\n",
        "Eval/list_eval_partition.txt": "000001.jpg 0\n000002.jpg 1\n000003.jpg 2\n",
    },
    {
        "Img/img_align_celeba/000001.jpg": ("yes", "28", "yes", "no"),
        "Img/img_align_celeba/000002.jpg": ("no", "7", "no", "yes"),
        "Img/img_align_celeba/000003.jpg": ("yes", "5", "no", "no"),
    },
    ("eyeglasses", "bald"),
    [],
)
SCAN = "preprocessed_data/{}/MPR__GradWarp/{}_08_20_30.0/I1/ADNI_MR_slice{}.tiff"
ADNI = Published(
    {
        "ADNIMERGE_22Apr2024.csv": """
PTID,VISCODE,EXAMDATE,AGE,PTGENDER,APOE4,Ventricles,WholeBrain,DX
002_S_0001,m24,2008-04-20,70.5,Male,1,31000,990000,MCI
002_S_0001,bl,2006-04-20,70.5,Male,1,30000,1000000,CN
002_S_0001,m12,2007-04-20,70.5,Male,1,,,CN
003_S_0002,bl,2006-01-10,81,Female,,45000,880000,Dementia
"""
    },
    {
        SCAN.format("002_S_0001", "2006-04-01", 10): ("Male", "002_S_0001", "70.5", "30000", "10"),
        SCAN.format("002_S_0001", "2008-05-02", 19): ("Male", "002_S_0001", "72.5", "31000", "19"),
        SCAN.format("003_S_0002", "2006-01-10", 12): (
            "Female",
            "003_S_0002",
            "81.0",
            "45000",
            "12",
        ),
    },
    ("age", "ventricle_volume", "slice"),
    [
        "not one of the ten central slices",
        "no volumes at this visit",
        "no visit within 90 days of the scan",
    ],
    (
        SCAN.format("002_S_0001", "2006-04-01", 9),
        SCAN.format("002_S_0001", "2007-04-20", 10),
        SCAN.format("003_S_0002", "2009-01-10", 10),
    ),
)
PUBLISHED = {
    "adni": ADNI,
    "camelyon17": CAMELYON17,
    "celeba": CELEBA,
    "chexpert": CHEXPERT,
    "embed": EMBED,
    "fmow": FMOW,
    "ham10000": HAM10000,
    "isic2019": ISIC_2019,
    "isic2020": ISIC_2020,
    "mimic-cxr": MIMIC_CXR,
    "nih": NIH,
    "padchest": PADCHEST,
    "vindr-cxr": VINDR_CXR,
}
